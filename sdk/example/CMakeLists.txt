apr_add_plugin(reference VERSION 1.0.0 CAPABILITIES capabilities.json SOURCES reference_plugin.cpp
  LIBRARIES apr_sdk NO_INSTALL)
