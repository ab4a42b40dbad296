# The executable and the libraries that only it needs.

add_subdirectory(agent)
add_subdirectory(convert)
add_subdirectory(server)
add_subdirectory(qa)
add_subdirectory(ladder)
add_subdirectory(synth)
add_subdirectory(conformance)
add_subdirectory(apr)
