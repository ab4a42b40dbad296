add_library(apr_cpu STATIC
  attention.cpp delta_net.cpp executor.cpp feed_forward.cpp machine.cpp pages.cpp panels.cpp thread_pool.cpp
  weights.cpp worker.cpp)
target_include_directories(apr_cpu PUBLIC ..)
target_link_libraries(apr_cpu PUBLIC apr_sdk Threads::Threads)
target_compile_options(apr_cpu PRIVATE $<$<CONFIG:Release>:-O3>)

# The kernels are one source, compiled once for each instruction set into a namespace of that name.
function(add_kernels isa)
  add_library(apr_cpu_${isa} OBJECT kernels/kernels.cpp)
  target_include_directories(apr_cpu_${isa} PRIVATE ..)
  target_link_libraries(apr_cpu_${isa} PRIVATE apr_abi)
  target_compile_definitions(apr_cpu_${isa} PRIVATE APR_ISA=${isa})
  target_compile_options(apr_cpu_${isa} PRIVATE $<IF:$<CONFIG:Release>,-O3,-O1> -ffp-contract=fast -fno-math-errno ${ARGN})
  target_sources(apr_cpu PRIVATE $<TARGET_OBJECTS:apr_cpu_${isa}>)
endfunction()

add_kernels(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernels(avx2 -mavx2 -mfma -mf16c)
endif()

apr_add_plugin(cpu VERSION ${PROJECT_VERSION} CAPABILITIES capabilities.json SOURCES backend.cpp LIBRARIES apr_cpu)
