# Each stand-in takes the name, and the symbol version, of the library that it replaces.
function(add_stand_in name version)
  add_library(sim_${name} SHARED ${ARGN})
  target_include_directories(sim_${name} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS} ${NCCL_INCLUDE_DIR})
  target_link_libraries(sim_${name} PRIVATE m Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(sim_${name} PRIVATE -Wl,--default-symver)
  set_target_properties(sim_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version} C_VISIBILITY_PRESET default
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/cuda_sim)
  if(NOT name STREQUAL cuda)
    target_link_libraries(sim_${name} PRIVATE sim_cuda)
  endif()
endfunction()

find_file(CUSOLVER_HEADER cusolver_common.h HINTS ${CUDAToolkit_INCLUDE_DIRS} REQUIRED)
file(STRINGS ${CUSOLVER_HEADER} line REGEX "define CUSOLVER_VER_MAJOR")
string(REGEX MATCH "[0-9]+" cusolver_version "${line}")

add_stand_in(cuda 1 driver.c graph.c kernel.c memory.c stream.c)
add_stand_in(nvrtc ${CUDAToolkit_VERSION_MAJOR} nvrtc.c)
add_stand_in(cublas ${CUDAToolkit_VERSION_MAJOR} cublas.c factor.c)
add_stand_in(cusolver ${cusolver_version} cusolver.c factor.c)
add_stand_in(nccl 2 nccl.c)

# How kernels are compiled for the host: as C++17, which NVRTC is asked for, and so that a misaligned
# access traps, as on a GPU. Linking to no library is quicker; the driver's stand-in supplies the rest.
set(options -std=c++17 -Og -w -fPIC -pipe -ffp-contract=off -fno-strict-aliasing -fno-exceptions
    -fno-asynchronous-unwind-tables -fno-gnu-unique -fsanitize=alignment,bounds -fsanitize-trap=all)
set(header ${CMAKE_CURRENT_BINARY_DIR}/host.cuh)
list(JOIN options " " words)
file(CONFIGURE OUTPUT options CONTENT "-xc++ ${words} -shared -nostdlib -include '${header}'")
add_custom_command(OUTPUT ${header}.gch
                   COMMAND c++ -xc++-header ${options} ${CMAKE_CURRENT_SOURCE_DIR}/host.cuh -o ${header}.gch
                   DEPENDS host.cuh thread.h ${PROJECT_SOURCE_DIR}/ops/core/scalar_math.h)
target_sources(sim_nvrtc PRIVATE ${header}.gch)
target_compile_definitions(sim_nvrtc PRIVATE SIM_OPTIONS="@${CMAKE_CURRENT_BINARY_DIR}/options")
foreach(library sim_cublas sim_cusolver)
  target_include_directories(${library} PRIVATE $<TARGET_PROPERTY:rz_cpu,INCLUDE_DIRECTORIES>)
  target_link_libraries(${library} PRIVATE ${OPENBLAS_LIBRARY})
endforeach()

add_executable(check_kernels check_kernels.c)
target_link_libraries(check_kernels PRIVATE CUDA::nvrtc)
set_target_properties(check_kernels PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/cuda_sim)
