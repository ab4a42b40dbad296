add_library(apr_test_support STATIC support.cpp)
target_link_libraries(apr_test_support PUBLIC apr_base GTest::gtest)
