td_add_folder_library(devices td_vta_driver ${CPUINFO_LIBRARY})
set_source_files_properties(cpu/peak.c PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast")

# The system tests build these themselves. The linter needs to know how.
if(TENSORD_TESTS)
  file(GLOB mock_cuda ${PROJECT_SOURCE_DIR}/tests/support/cuda/*.c)
  add_library(td_mock_drivers OBJECT EXCLUDE_FROM_ALL ${mock_cuda}
    ${PROJECT_SOURCE_DIR}/tests/support/failing_opencl.c
    ${PROJECT_SOURCE_DIR}/tests/support/gpu_node.c
    ${PROJECT_SOURCE_DIR}/tests/support/mock_vulkan.c)
endif()
