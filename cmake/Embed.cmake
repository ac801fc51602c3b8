# Appends to the variable `output` the definition of a std::string_view `name` that holds the files
# after it, joined. Changing one of them configures again.
function(zono_embed output name)
  set(text "")
  foreach(file IN LISTS ARGN)
    file(READ ${file} part)
    string(APPEND text "${part}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  endforeach()
  set(${output} "${${output}}extern const std::string_view ${name} = R\"zono(${text})zono\";\n" PARENT_SCOPE)
endfunction()
