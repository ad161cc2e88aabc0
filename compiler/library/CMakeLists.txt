# The library exports the functions that its headers declare, and no others.
file(GLOB headers include/tensord/*.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
foreach(header IN LISTS headers)
  file(READ ${header} text)
  string(REGEX REPLACE "\n([ #/]|[^\n]*static inline)[^\n]*" "" text "${text}") # leaves prototypes
  string(REGEX MATCHALL "td_[a-z0-9_]+\\(" functions "${text}")
  list(APPEND declared ${functions})
endforeach()
list(TRANSFORM declared REPLACE "\\(" "")
configure_file(exports.map.in exports.map @ONLY)

add_library(tensord-te SHARED $<TARGET_OBJECTS:td_base> $<TARGET_OBJECTS:td_devices>
  "$<FILTER:$<TARGET_OBJECTS:td_compiler>,INCLUDE,td_compiler.dir/[./]*(sizes|loops|te|library)/>")
target_link_libraries(tensord-te PRIVATE td_compiler)
target_include_directories(tensord-te INTERFACE include)
target_link_options(tensord-te PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map,--as-needed,-Bsymbolic)
set_target_properties(tensord-te PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 0.1 # the name that programs were linked against
  LINK_DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/exports.map
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

file(RELATIVE_PATH prefix_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH includes_from_prefix ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(tensord-te.pc.in tensord-te.pc @ONLY)
install(TARGETS tensord-te LIBRARY COMPONENT te)
install(FILES ${headers} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tensord COMPONENT te)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tensord-te.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT te)

add_executable(matmul-example ${PROJECT_SOURCE_DIR}/examples/matmul/matmul.c)
target_link_libraries(matmul-example PRIVATE tensord-te)

if(TENSORD_TESTS) # a test builds this as a user would; this tells the linter how
  add_library(td_te_users OBJECT ${PROJECT_SOURCE_DIR}/tests/system/arm_dots.c)
  target_include_directories(td_te_users PRIVATE include)
endif()
