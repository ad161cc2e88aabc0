// The status page as one document. embed.cmake makes it from the files in this folder.
#pragma once

#include "base/reader.h"

typedef struct {
  td_bytes html;
  const char *script_source, *style_source; // their digests, for a Content-Security-Policy
} td_page_contents;

extern const td_page_contents td_page;
