find_package(ZLIB REQUIRED)
td_add_folder_library(daemon td_config td_jit td_pictures PkgConfig::event ZLIB::ZLIB ${HTTP_PARSER_LIBRARY})
td_add_program(tensord main.c td_daemon)

file(GLOB page_files CONFIGURE_DEPENDS page/*)
set(page_source ${CMAKE_CURRENT_BINARY_DIR}/page_contents.c)
add_custom_command(OUTPUT ${page_source} DEPENDS ${page_files} VERBATIM
                   COMMAND ${CMAKE_COMMAND} -DOUTPUT=${page_source} -P ${CMAKE_CURRENT_SOURCE_DIR}/page/embed.cmake)
target_sources(td_daemon PRIVATE ${page_source})
