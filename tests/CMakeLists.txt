pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

add_executable(test_core c/test_core.c)
target_link_libraries(test_core PRIVATE rz_core PkgConfig::CMOCKA)
add_executable(test_client c/test_client.c)
target_link_libraries(test_client PRIVATE rankzero PkgConfig::CMOCKA Threads::Threads)
add_executable(test_programs c/test_programs.c)
target_link_libraries(test_programs PRIVATE rankzero PkgConfig::CMOCKA)
add_executable(test_collectives c/test_collectives.c)
target_link_libraries(test_collectives PRIVATE rankzero PkgConfig::CMOCKA)

add_executable(example_all_reduce ../examples/all_reduce.c)
target_link_libraries(example_all_reduce PRIVATE rankzero)

add_executable(bench_service bench/service.c)
target_link_libraries(bench_service PRIVATE rankzero Threads::Threads)

add_library(bench_repeat MODULE bench/repeat.c)
target_link_libraries(bench_repeat PRIVATE rankzero rz_core ${CMAKE_DL_LIBS})

if(RANKZERO_CUDA AND NOT RANKZERO_SANITIZE)
  add_subdirectory(cuda_sim)
endif()

if(RANKZERO_SANITIZE)
  add_subdirectory(fuzz)
endif()
