#include "compiler/quantizer/samples.h"

#include <dirent.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/npy.h"
#include "compiler/pictures/wrapper.h"
#include "compiler/quantizer/progress.h"
#include "pictures/picture.h"

static bool find_kind(const char *path, td_sample_kind *out) {
  static const td_sample endings[] = {{".npy", TD_ARRAY_SAMPLE},
                                      {".jpg", TD_PICTURE_SAMPLE},
                                      {".jpeg", TD_PICTURE_SAMPLE},
                                      {".png", TD_PICTURE_SAMPLE}};
  struct stat info;
  *out = TD_FOLDER_SAMPLE;
  if (stat(path, &info) == 0 && S_ISDIR(info.st_mode)) return true;
  const char *ending = strrchr(td_path_name(path), '.');
  for (size_t i = 0; ending && i < TD_COUNT(endings); i++) {
    *out = endings[i].kind;
    if (strcasecmp(ending, endings[i].path) == 0) return true;
  }
  return false;
}

static td_status list_samples(td_arena *arena, const char *folder, td_samples *self) {
  struct dirent **entries;
  int count = scandir(folder, &entries, NULL, alphasort), others = 0;
  if (count < 0) return td_fail_errno("cannot read the folder of samples %s", folder);
  const char *other = NULL;
  for (int i = 0; i < count; i++) {
    td_sample sample = {td_path_join(arena, folder, entries[i]->d_name)};
    bool is_hidden = entries[i]->d_name[0] == '.';
    if (!is_hidden && find_kind(sample.path, &sample.kind)) TD_PUSH(arena, &self->files, sample);
    else if (!is_hidden && !others++) other = sample.path;
    free(entries[i]);
  }
  free(entries);
  if (others)
    td_log(TD_LOG_WARNING, "left out %s%s, since samples are .npy, JPEG or PNG files", other,
           others > 1 ? td_arena_printf(arena, " and %d more", others - 1) : "");
  if (self->files.count) return TD_OK;
  return td_fail(TD_NOT_FOUND, "%s has no samples: no .npy files, pictures or folders", folder);
}

static td_status check_finite(const td_tensor *given) {
  for (int64_t i = 0, count = td_shape_elements(&given->shape); i < count; i++) {
    double value = td_load_scalar(given->type, given->data, i).real;
    if (!isfinite(value))
      return td_fail(TD_INVALID, "element %" PRId64 " is not finite: it is %s", i,
                     isnan(value) ? "NaN" : "an infinity");
  }
  return TD_OK;
}

static td_status check_input(const td_samples *self, size_t index, td_tensor *given) {
  const td_tensor *wanted = &self->signature[index];
  given->name = wanted->name;
  if (!td_dtype_equal(given->type, wanted->type))
    return td_fail(TD_INVALID, "it is %s, but input \"%s\" is %s", td_dtype_name(given->type),
                   wanted->name, td_dtype_name(wanted->type));
  TD_TRY(td_port_check_shape(&self->ports->items[index], &given->shape));
  bool is_fixed = td_shape_is_static(&wanted->shape);
  if (is_fixed && !td_shape_equal(&given->shape, &wanted->shape))
    return td_fail(TD_INVALID,
                   "its shape is %s, but input \"%s\" is quantised for %s: the result takes one "
                   "shape, which --shape or else the first sample gives",
                   td_shape_format(&given->shape).text, wanted->name,
                   td_shape_format(&wanted->shape).text);
  if (!is_fixed && !td_shape_elements(&given->shape)) return td_fail(TD_INVALID, "it is empty");
  return td_is_float(given->type) ? check_finite(given) : TD_OK;
}

// NumPy's reals are float64 unless it is told otherwise.
static td_status convert_reals(td_arena *arena, td_tensor *given, td_dtype type) {
  if (!td_is_float(given->type) || !td_is_float(type) || td_dtype_equal(given->type, type))
    return TD_OK;
  td_tensor old = *given;
  given->type = type;
  TD_TRY(td_arena_alloc_data(arena, td_tensor_bytes(given), &given->data));
  for (int64_t i = 0, count = td_shape_elements(&old.shape); i < count; i++)
    td_store_scalar(type, given->data, i, td_load_scalar(old.type, old.data, i));
  return TD_OK;
}

// Inputs that --value gave are not read.
static td_status read_arrays(const td_samples *self, td_arena *arena, const td_sample *sample,
                             td_tensor *out) {
  size_t needed = 0;
  for (size_t i = 0; i < self->ports->count; i++) needed += !(out[i] = self->signature[i]).data;
  for (size_t i = 0; i < self->ports->count; i++) {
    if (out[i].data) continue;
    const char *path = sample->path;
    if (sample->kind == TD_FOLDER_SAMPLE)
      path = td_arena_printf(arena, "%s/%s.npy", path, out[i].name);
    else if (needed > 1)
      return td_fail(TD_INVALID,
                     "%s: the model has %zu inputs, so each sample must be a folder with a file "
                     "for each, such as %s.npy",
                     path, needed, out[i].name);
    td_status status = td_npy_read(arena, path, &out[i]);
    if (sample->kind == TD_FOLDER_SAMPLE)
      status = td_context(status, "a folder among the samples is one, with a .npy for each input");
    TD_TRY(status);
    TD_TRY(convert_reals(arena, &out[i], self->signature[i].type));
    TD_TRY(td_context(check_input(self, i, &out[i]), "%s", path));
  }
  return TD_OK;
}

static td_status read_picture(const td_samples *self, td_arena *arena, td_bytes file,
                              td_tensor **out) {
  td_picture picture;
  TD_TRY(td_picture_decode(arena, NULL, file, self->image, &picture));
  td_tensor pixels = {TD_PIXELS_NAME, TD_U8, TD_SHAPE(picture.size.height, picture.size.width, 3),
                      picture.pixels};
  TD_TRY(td_probe_run(&self->from_picture, arena, &pixels, out));
  for (size_t i = 0; i < self->ports->count; i++) TD_TRY(check_input(self, i, &(*out)[i]));
  return TD_OK;
}

static td_status read_sample(const td_samples *self, td_arena *arena, const td_sample *sample,
                             td_tensor **out) {
  *out = TD_NEW_ARRAY(arena, td_tensor, self->ports->count);
  if (sample->kind != TD_PICTURE_SAMPLE) return read_arrays(self, arena, sample, *out);
  td_bytes file;
  TD_TRY(td_read_file(arena, sample->path, &file));
  return td_context(read_picture(self, arena, file, out), "%s", sample->path);
}

// In `own`, which is a second compilation of the model, since wrapping changes it.
static td_status compile_for_pictures(td_samples *self, td_compilation *model,
                                      td_compilation *own) {
  const char *settings = model->settings.added_pictures;
  TD_TRY(td_compilation_branch(model, own));
  for (size_t i = 0; i < self->ports->count; i++) {
    td_port *port = &own->import.description.inputs.items[i];
    if (!td_shape_is_static(&self->signature[i].shape)) continue;
    port->tensor.shape = self->signature[i].shape;
    port->any_rank = false;
  }
  td_status status = td_compilation_wrap(own, settings ? settings : "{\"task\": \"classify\"}");
  TD_TRY(settings ? status
                  : td_context(status, "without --config, pictures are prepared for a classifier"));
  td_picture_config *image = TD_NEW(&model->arena, td_picture_config);
  self->image = image;
  TD_TRY(td_picture_config_parse(
      &model->arena,
      td_picture_config_print(&own->arena, &own->import.description.pictures->settings), image));
  td_trace_picture_to_inputs(&own->import, &own->graph);
  return td_probe_open(&model->host, &own->graph, &self->from_picture);
}

static td_status prepare_for_pictures(td_samples *self, td_compilation *model) {
  for (size_t i = 0; i < self->files.count; i++) {
    if (self->files.items[i].kind != TD_PICTURE_SAMPLE) continue;
    td_compilation own;
    td_status status = compile_for_pictures(self, model, &own);
    td_compilation_release(&own);
    return status;
  }
  return TD_OK;
}

static td_status take_shapes(void *context, td_arena *scratch, const td_tensor *inputs) {
  (void)scratch;
  td_samples *self = context;
  for (size_t i = 0; i < self->ports->count; i++) self->signature[i].shape = inputs[i].shape;
  return TD_OK;
}

td_status td_samples_open(td_compilation *model, const char *folder, td_tensor *signature,
                          td_samples *out) {
  *out = (td_samples){&model->import.description.inputs, signature};
  TD_TRY(list_samples(&model->arena, folder, out));
  TD_TRY(prepare_for_pictures(out, model));
  return td_visit_samples(out, "Checking samples", SIZE_MAX, take_shapes, out);
}

void td_samples_release(td_samples *self) { td_probe_release(&self->from_picture); }

td_status td_visit_samples(const td_samples *self, const char *activity, size_t most,
                           td_sample_visitor visit, void *context) {
  size_t count = most < self->files.count ? most : self->files.count;
  td_status status = TD_OK;
  for (size_t i = 0; i < count && !status; i++) {
    td_show_progress(activity, i, count);
    const td_sample *sample = &self->files.items[(uint64_t)i * self->files.count / count];
    td_arena scratch = {0};
    td_tensor *inputs;
    status = read_sample(self, &scratch, sample, &inputs);
    if (!status) status = td_context(visit(context, &scratch, inputs), "%s", sample->path);
    td_arena_release(&scratch);
  }
  if (!status) td_show_progress(activity, count, count);
  return status;
}
