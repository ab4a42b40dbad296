apr_add_test(sdk_test SOURCES sdk_test.cpp LIBRARIES apr_backend_rig apr_sdk)
