cmake_minimum_required(VERSION 3.20)
project(tensord VERSION 0.2.0 LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
option(TENSORD_TESTS "Build the unit tests" OFF)
option(TENSORD_RUNTIME_ONLY "Leave out LLVM and the compiler: the daemon serves only bundles" OFF)
option(TENSORD_PICTURES "Read JPEG and PNG, with libjpeg-turbo and libspng" ON)
option(TENSORD_WERROR "Treat warnings as errors" OFF)
option(TENSORD_STATIC "Link fully static programs, which need no C library on the device" OFF)
option(TENSORD_FUZZ "Link the fuzz targets with libFuzzer (needs Clang and TENSORD_TESTS)" OFF)
set(TENSORD_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_FLAGS_RELEASE "-O2") # assertions stay on: a crash is better than a wrong answer
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes
                    -Wno-missing-field-initializers -ffp-contract=off)
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64 TD_VERSION="${PROJECT_VERSION}")
include_directories(${PROJECT_SOURCE_DIR})
if(TENSORD_WERROR)
  add_compile_options(-Werror)
endif()
if(TENSORD_SANITIZE)
  add_compile_options(-fsanitize=${TENSORD_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${TENSORD_SANITIZE})
endif()

if(TENSORD_STATIC)
  set(CMAKE_FIND_LIBRARY_SUFFIXES .a)
  set(TENSORD_CLIENT_LIBRARY OFF)
  set(TENSORD_TE_LIBRARY OFF)
  add_compile_definitions(TD_STATIC)
  add_link_options(-static LINKER:--gc-sections)
endif()
if(ANDROID)
  # Devices have pages of 4 or 16 KB, and the NDK aligns for the larger only from r28.
  add_link_options(LINKER:-z,max-page-size=16384,-z,common-page-size=16384)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^arm")
  # Kernels in a bundle's library find 64-bit division and float16 conversion there.
  add_link_options(LINKER:--push-state,--no-as-needed,-lgcc_s,--pop-state)
endif()

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)

add_library(td_everything INTERFACE) # for tests

# Makes the library td_NAME from every C file below the current folder but main.c.
function(td_add_folder_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  add_library(td_${name} STATIC ${sources})
  target_link_libraries(td_${name} PUBLIC ${ARGN})
  target_link_libraries(td_everything INTERFACE td_${name})
endfunction()

function(td_add_program name main library)
  add_executable(${name} ${main})
  target_link_libraries(${name} PRIVATE ${library})
  install(TARGETS ${name})
endfunction()

# A folder uses only those before it.
foreach(folder base config vta-driver devices pictures graph-runtime jit compiler daemon clients)
  if(NOT (TENSORD_RUNTIME_ONLY AND folder STREQUAL "compiler"))
    add_subdirectory(${folder})
  endif()
endforeach()

add_subdirectory(vta-hardware)
add_subdirectory(packaging)

if(TENSORD_TESTS)
  add_subdirectory(tests/emulation)
  add_subdirectory(tests/fuzz)
  enable_testing()
  add_subdirectory(tests/unit)
endif()
