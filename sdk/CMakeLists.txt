# Everything that a backend author needs. It depends on the C++ standard library alone.

# The C header: the only binary contract.
add_library(apr_abi INTERFACE)
target_include_directories(apr_abi INTERFACE include)

# Tensor formats. The core links this and apr_abi, and nothing else from here.
add_library(apr_quant STATIC src/tensor_type.cpp src/dequantize.cpp)
target_link_libraries(apr_quant PUBLIC apr_abi)

# Model descriptions, the C++ adapter and the reference executor. Each plugin links a copy of its own.
add_library(apr_sdk STATIC
  src/adapter.cpp src/describe.cpp src/description.cpp src/directory.cpp src/output.cpp src/reference.cpp
  src/session.cpp src/weight_reader.cpp)
target_link_libraries(apr_sdk PUBLIC apr_quant)

include(cmake/AprPlugin.cmake)
