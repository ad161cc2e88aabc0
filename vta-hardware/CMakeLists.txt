# The target vta-hardware, which no other needs. This folder is also a project by itself, for
# building other parameters (docs/vta-hardware.md).
cmake_minimum_required(VERSION 3.20)
project(vta-hardware NONE)

set(TENSORD_VTA_CONFIG ${PROJECT_SOURCE_DIR}/vta_config.json
    CACHE FILEPATH "The vta_config.json that the hardware is built for")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${TENSORD_VTA_CONFIG})

file(READ ${TENSORD_VTA_CONFIG} config)
string(JSON version GET "${config}" HW_VER)
if(NOT version MATCHES "^0\\.0\\.([12])$")
  message(FATAL_ERROR "${TENSORD_VTA_CONFIG}: HW_VER is \"${version}\", not 0.0.1 or 0.0.2")
endif()
set(macros -DHW_VER=${CMAKE_MATCH_1})
foreach(key INP_WIDTH WGT_WIDTH ACC_WIDTH BATCH BLOCK UOP_BUFF_SIZE INP_BUFF_SIZE WGT_BUFF_SIZE
            ACC_BUFF_SIZE)
  string(JSON value GET "${config}" LOG_${key})
  list(APPEND macros -DLOG_${key}=${value})
endforeach()

set(warnings -Wall)
if(NOT TENSORD_WERROR) # another version of Verilator may have more of them
  list(APPEND warnings -Wno-fatal -Werror-USERERROR)
endif()

# Some of C++'s own symbols would keep the library from ever being unloaded.
file(WRITE ${PROJECT_BINARY_DIR}/exports.map "{ global: td_vta_verilated_*; local: *; };")
set(library ${PROJECT_BINARY_DIR}/libtensord-vta.so)
file(GLOB sources CONFIGURE_DEPENDS *.sv *.vlt *.cpp)
add_custom_command(
  OUTPUT ${library}
  DEPENDS ${sources} ${TENSORD_VTA_CONFIG} ../vta-driver/rtl/pins.h
  COMMAND ${CMAKE_COMMAND} -E rm -rf verilated
  COMMAND verilator ${warnings} ${macros} -y ${PROJECT_SOURCE_DIR}
          waveform.vlt vta_pkg.sv vta_isa.sv vta.sv --top vta
          --cc --exe ${PROJECT_SOURCE_DIR}/library.cpp --build --Mdir verilated -o library.so
          -O3 --unroll-count 256 --trace --trace-structs --trace-max-array 4 --timescale 1ns/1ns
          -CFLAGS "-fPIC -fvisibility=hidden -I${PROJECT_SOURCE_DIR}/.."
          -LDFLAGS "-shared -Wl,--version-script=../exports.map"
          -MAKEFLAGS "--silent VM_PARALLEL_BUILDS=0 OPT_FAST=-O1 OPT_GLOBAL=-O1"
  # A daemon that watches the file must never see half of it.
  COMMAND ${CMAKE_COMMAND} -E rename verilated/library.so ${library}
  COMMENT "Verilating VTA for ${TENSORD_VTA_CONFIG}"
  VERBATIM)
if(PROJECT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR)
  set(by_default ALL)
endif()
add_custom_target(vta-hardware ${by_default} DEPENDS ${library})
