# Which type each tensor gets. Synthetic models follow the same recipes as converted ones.
add_library(apr_recipe STATIC recipe.cpp)
target_link_libraries(apr_recipe PUBLIC apr_gguf)

add_library(apr_convert STATIC model_source.cpp)
target_link_libraries(apr_convert PUBLIC apr_gguf PRIVATE apr_recipe)
