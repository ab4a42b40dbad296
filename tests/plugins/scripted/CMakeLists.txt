find_package(nlohmann_json REQUIRED)
apr_add_plugin(scripted VERSION 1.0.0 CAPABILITIES capabilities.json SOURCES scripted_plugin.cpp
  LIBRARIES apr_sdk nlohmann_json::nlohmann_json NO_INSTALL)
