find_package(ZLIB REQUIRED)
td_add_folder_library(compiler td_jit td_pictures ZLIB::ZLIB)
td_add_program(tensorc driver/main.c td_compiler)

option(TENSORD_TE_LIBRARY "Build and install libtensord-te.so" ON)
if(TENSORD_TE_LIBRARY)
  add_subdirectory(library)
endif()
