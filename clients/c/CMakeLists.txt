td_add_folder_library(client td_config ${HTTP_PARSER_LIBRARY})
target_include_directories(td_client PUBLIC include)

if(TENSORD_TESTS) # the tests build these as a user would; this tells the linter how
  add_library(td_client_users OBJECT ${PROJECT_SOURCE_DIR}/tests/system/c_client.c
                                     ${PROJECT_SOURCE_DIR}/tests/system/c_predict.c
                                     ${PROJECT_SOURCE_DIR}/tests/bench/round_trip.c)
  target_include_directories(td_client_users PRIVATE include)
endif()

option(TENSORD_CLIENT_LIBRARY "Build and install libtensord-client.so" ON)
if(NOT TENSORD_CLIENT_LIBRARY)
  return()
endif()

# The same objects, with only the public header's names left visible.
add_library(tensord-client SHARED $<TARGET_OBJECTS:td_client>)
target_link_libraries(tensord-client PRIVATE td_client)
target_include_directories(tensord-client INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_options(tensord-client PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map,--as-needed,--gc-sections)
set_target_properties(tensord-client PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} EXPORT_NAME client
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tensord-client)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(tensord-client-config-version.cmake COMPATIBILITY SameMajorVersion)
# Relative paths, so that the file holds under any `cmake --install --prefix`.
file(RELATIVE_PATH prefix_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH includes_from_prefix ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(tensord-client.pc.in tensord-client.pc @ONLY)

install(TARGETS tensord-client EXPORT tensord-client LIBRARY COMPONENT client)
install(DIRECTORY include/ TYPE INCLUDE COMPONENT client)
install(EXPORT tensord-client NAMESPACE tensord:: FILE tensord-client-config.cmake
        DESTINATION ${package_folder} COMPONENT client)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tensord-client-config-version.cmake
        DESTINATION ${package_folder} COMPONENT client)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tensord-client.pc
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT client)
