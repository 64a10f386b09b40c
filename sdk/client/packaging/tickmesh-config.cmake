# Defines the target tickmesh::static, and tickmesh::shared if the package has a shared library.
if(TARGET tickmesh::static)
  return()
endif()
get_filename_component(_tickmesh "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
file(GLOB _tickmesh_static "${_tickmesh}/lib/libtickmesh.a" "${_tickmesh}/lib/tickmesh.lib")
file(GLOB _tickmesh_shared "${_tickmesh}/lib/*tickmesh${CMAKE_SHARED_LIBRARY_SUFFIX}")

add_library(tickmesh::static STATIC IMPORTED)
set_target_properties(tickmesh::static PROPERTIES
  IMPORTED_LOCATION "${_tickmesh_static}"
  INTERFACE_INCLUDE_DIRECTORIES "${_tickmesh}/include")
target_link_libraries(tickmesh::static INTERFACE @LIBRARIES@)

if(_tickmesh_shared)
  add_library(tickmesh::shared SHARED IMPORTED)
  set_target_properties(tickmesh::shared PROPERTIES
    IMPORTED_LOCATION "${_tickmesh_shared}"
    IMPORTED_IMPLIB "${_tickmesh}/lib/tickmesh.dll.lib"
    IMPORTED_NO_SONAME TRUE
    INTERFACE_INCLUDE_DIRECTORIES "${_tickmesh}/include")
endif()
unset(_tickmesh)
unset(_tickmesh_static)
unset(_tickmesh_shared)
