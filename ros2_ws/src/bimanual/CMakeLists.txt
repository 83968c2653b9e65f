cmake_minimum_required(VERSION 3.16)
project(bimanual NONE)

find_package(ament_cmake REQUIRED)

# The executables run the library in the Python that has it: the checkout's .venv, or else the first on the PATH.
get_filename_component(checkout "${CMAKE_CURRENT_SOURCE_DIR}" REALPATH)
get_filename_component(checkout "${checkout}/../../.." ABSOLUTE)
find_program(BIMANUAL_PYTHON python3 HINTS "${checkout}/.venv/bin")
execute_process(COMMAND "${BIMANUAL_PYTHON}" -P -c "import bimanual" RESULT_VARIABLE missing ERROR_QUIET)
if(missing)
  set(tried "${BIMANUAL_PYTHON}")
  unset(BIMANUAL_PYTHON CACHE)
  message(FATAL_ERROR "${tried} cannot import bimanual. Run `make setup` in ${checkout} first.")
endif()

foreach(command arm clear deploy doctor evaluate replay stop ur-settings)
  configure_file(scripts/command.in "${command}" @ONLY)
  install(PROGRAMS "${CMAKE_CURRENT_BINARY_DIR}/${command}" DESTINATION lib/${PROJECT_NAME})
endforeach()

install(FILES "${checkout}/launch/arms.launch.py" "${checkout}/launch/deploy.launch.py"
        DESTINATION share/${PROJECT_NAME}/launch)
install(DIRECTORY rviz DESTINATION share/${PROJECT_NAME})

ament_package()
