# The program that tools/gpu-check packs, to run on the host that has the card.
add_executable(gpu_check main.cpp measure_memory.cpp workshop.cpp)
target_link_libraries(gpu_check PRIVATE apr_engine apr_cuda)
target_compile_options(gpu_check PRIVATE -O1)
