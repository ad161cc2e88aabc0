#include "jit/compiler_call.h"

#include "base/file.h"

td_status td_changed_on_disk(const td_source *source) {
  return td_fail(TD_UNAVAILABLE, "%s changed while it was in use", source->model);
}

td_status td_compiler_key(const td_jit *jit, td_digest contents, const td_words *options,
                          td_digest *out) {
  td_digest compiler;
  TD_TRY(td_as_passing(
      td_context(td_digest_file(jit->compiler, &compiler), "the compiler is missing")));
  td_text key = {0};
  td_text_printf(&key, "%s %s", compiler.hex, contents.hex);
  for (size_t i = 0; i < options->count; i++) td_text_printf(&key, "%c%s", '\0', options->items[i]);
  *out = td_digest_of(key.data, key.size);
  td_text_free(&key);
  return TD_OK;
}

void td_add_option(td_arena *arena, td_words *words, const char *name, const char *value) {
  if (value) TD_PUSH(arena, words, td_arena_printf(arena, "%s=%s", name, value));
}

// Returns the descriptors that the words name.
static td_descriptors add_copies(td_arena *arena, td_words *argv, const td_copies *copies) {
  td_descriptors named = {0};
  td_add_option(arena, argv, "--copies", copies->folder);
  for (size_t i = 0; i < copies->files.count; i++) {
    const td_file_digest *file = &copies->files.items[i];
    if (file->descriptor) {
      TD_PUSH(arena, &named, file->descriptor);
      TD_PUSH(arena, argv, td_arena_printf(arena, "--copy=%d:%s", file->descriptor, file->path));
    } else if (copies->folder) {
      TD_PUSH(arena, argv, td_arena_printf(arena, "--copy=%s:%s", file->digest.hex, file->path));
    }
  }
  return named;
}

td_status td_run_compiler(td_jit *jit, td_arena *arena, const td_source *source,
                          const td_words *options, td_job_output *out) {
  td_words argv = {0};
  TD_PUSH(arena, &argv, jit->compiler);
  TD_PUSH(arena, &argv, "--json");
  td_add_option(arena, &argv, "--cache-dir", jit->cache.folder);
  td_add_option(arena, &argv, "--params", source->params);
  td_descriptors copies = add_copies(arena, &argv, &source->copies);
  for (size_t i = 0; i < options->count; i++) TD_PUSH(arena, &argv, options->items[i]);
  TD_PUSH(arena, &argv, "--");
  TD_PUSH(arena, &argv, source->model);
  TD_PUSH(arena, &argv, NULL);
  td_job job = {argv.items, jit->compile_seconds, jit->compile_memory_bytes, &jit->cancelled,
                copies};
  return td_job_run(arena, &job, out);
}
