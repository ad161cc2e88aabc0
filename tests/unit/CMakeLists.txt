pkg_check_modules(check REQUIRED IMPORTED_TARGET check)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_executable(unit-tests ${sources})
target_link_libraries(unit-tests PRIVATE td_everything PkgConfig::check)
add_test(NAME unit-tests COMMAND unit-tests)
# Generated C is loaded into the tests, so it needs their compiler, also in a cross build.
set_source_files_properties(support/bundles.c PROPERTIES
                            COMPILE_DEFINITIONS TD_C_COMPILER="${CMAKE_C_COMPILER}")

# What threads share, on its own: a build with ThreadSanitizer then needs no compiler or daemon.
add_executable(thread-tests EXCLUDE_FROM_ALL support/main.c support/toy_device.c
               graph-runtime/run_test.c devices/lane_test.c devices/thread_pool_test.c)
target_link_libraries(thread-tests PRIVATE td_graph_runtime PkgConfig::check)

# A system test builds this itself. This tells the linter how.
add_library(td_failing_allocator OBJECT EXCLUDE_FROM_ALL ../system/failing_allocator.c)
