td_add_folder_library(base PkgConfig::cjson PkgConfig::xxhash Threads::Threads m ${CMAKE_DL_LIBS})
target_include_directories(td_base SYSTEM PUBLIC ${DLPACK_INCLUDE_DIR})
