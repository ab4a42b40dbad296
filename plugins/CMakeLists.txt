if(APR_HAVE_CUDA)
  add_subdirectory(cuda)
endif()
