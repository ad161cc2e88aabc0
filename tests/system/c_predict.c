// Usage: c_predict SOCKET MODEL < PICTURE
#include <stdio.h>
#include <tensord/client.h>

int main(int argc, char **argv) {
  static char picture[1 << 20];
  if (argc != 3) return 2;
  size_t size = fread(picture, 1, sizeof picture, stdin);
  tensord_client *client = tensord_open(&(tensord_options){.socket = argv[1]});
  tensord_predictions found;
  tensord_code code = tensord_predict(client, argv[2], picture, size, &found);
  printf("%d %s%dx%d\n", code, tensord_error(client), (int)found.width, (int)found.height);
  for (const tensord_prediction *each = found.items; each < found.items + found.count; each++)
    printf("%s %g %g %g %g %g\n", each->label, each->confidence, each->x_min, each->y_min,
           each->x_max, each->y_max);
  tensord_close(client);
  return 0;
}
