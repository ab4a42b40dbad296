add_executable(edit-task edit_task_main.cpp)
target_link_libraries(edit-task PRIVATE apr_agent)
