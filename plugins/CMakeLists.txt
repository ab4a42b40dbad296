add_subdirectory(cpu)

if(APR_HAVE_CUDA)
  add_subdirectory(cuda)
  add_subdirectory(cuda-moe)
endif()
