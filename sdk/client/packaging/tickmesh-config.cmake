# Defines the targets tickmesh::static and tickmesh::shared.
if(TARGET tickmesh::static)
  return()
endif()
get_filename_component(_tickmesh "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
find_package(Threads REQUIRED)

add_library(tickmesh::static STATIC IMPORTED)
set_target_properties(tickmesh::static PROPERTIES
  IMPORTED_LOCATION "${_tickmesh}/lib/libtickmesh.a"
  INTERFACE_INCLUDE_DIRECTORIES "${_tickmesh}/include"
  INTERFACE_LINK_LIBRARIES "Threads::Threads;${CMAKE_DL_LIBS};m")

add_library(tickmesh::shared SHARED IMPORTED)
set_target_properties(tickmesh::shared PROPERTIES
  IMPORTED_LOCATION "${_tickmesh}/lib/libtickmesh${CMAKE_SHARED_LIBRARY_SUFFIX}"
  IMPORTED_NO_SONAME TRUE
  INTERFACE_INCLUDE_DIRECTORIES "${_tickmesh}/include")
unset(_tickmesh)
