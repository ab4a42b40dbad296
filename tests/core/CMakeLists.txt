apr_add_test(base_test SOURCES base/base_test.cpp LIBRARIES apr_base)
