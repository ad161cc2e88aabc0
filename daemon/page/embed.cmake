# Usage: cmake -DOUTPUT=FILE.c -P embed.cmake
# Joins the page's files into one document, and writes that and its digests as C (contents.h).
set(folder ${CMAKE_CURRENT_LIST_DIR})

# Appends a module to `script`, after those that it imports. They then share one scope.
function(append_module name)
  if(";${modules};" MATCHES ";${name};")
    return()
  endif()
  list(APPEND modules ${name})
  file(READ ${folder}/${name} text)
  set(import "\nimport [^;]* from \"\\./([a-z_]+\\.js)\";")
  while(text MATCHES "${import}")
    string(REPLACE "${CMAKE_MATCH_0}" "" text "${text}")
    append_module(${CMAKE_MATCH_1})
  endwhile()
  set(modules ${modules} PARENT_SCOPE)
  set(script "${script}\n${text}" PARENT_SCOPE)
endfunction()

# How a Content-Security-Policy names a text: its SHA-256 in base64, two letters for three digits.
function(policy_source out text)
  set(letters ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/)
  string(SHA256 digest "${text}")
  string(REGEX MATCHALL ... triples ${digest}00)
  foreach(triple ${triples})
    foreach(half "0x${triple} / 64" "0x${triple} % 64")
      math(EXPR index ${half})
      string(SUBSTRING ${letters} ${index} 1 letter)
      string(APPEND encoded ${letter})
    endforeach()
  endforeach()
  string(SUBSTRING ${encoded} 0 43 encoded)
  set(${out} "'sha256-${encoded}='" PARENT_SCOPE)
endfunction()

append_module(main.js)
file(READ ${folder}/style.css style)
file(READ ${folder}/index.html page)
string(REPLACE [[<link rel="stylesheet" href="style.css">]] "<style>${style}</style>" page "${page}")
string(REPLACE [[ src="main.js">]] ">${script}" page "${page}")
policy_source(script_source "${script}")
policy_source(style_source "${style}")
string(HEX "${page}" bytes)
string(REGEX REPLACE .. "0x\\0," bytes ${bytes})

file(WRITE ${OUTPUT} "#include \"daemon/page/contents.h\"
static const uint8_t html[] = {${bytes}};
const td_page_contents td_page = {{html, sizeof html}, \"${script_source}\", \"${style_source}\"};
")
