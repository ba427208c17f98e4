# cmake -DPROGRAM=FILE -DDIRECTORY=DIRECTORY -P HelpToMan.cmake
# Writes a manual page from a CLI11 program's help, and one for each subcommand that the help lists.
cmake_minimum_required(VERSION 3.21)

function(output_of result)
  execute_process(COMMAND ${PROGRAM} ${ARGN} OUTPUT_VARIABLE text OUTPUT_STRIP_TRAILING_WHITESPACE
                  COMMAND_ERROR_IS_FATAL ANY)
  set(${result} "${text}" PARENT_SCOPE)
endfunction()

function(write_page name help see_also)
  string(REPLACE "\\" "\\e" text "${help}\n")
  string(REPLACE "-" "\\-" text "${text}")
  string(REGEX REPLACE "\n([.'])" "\n\\\\&\\1" text "${text}")
  string(REGEX REPLACE "^([^\n]*)\n+(Usage: )?(.*)" ".SH NAME\n${name} \\\\- \\1\n.SH SYNOPSIS\n\\3" text "${text}")

  # Sections, which are the lines that are a word or two and a colon.
  string(REGEX MATCHALL "\n[A-Z][A-Za-z]+( [a-z]+)?:\n" headings "${text}")
  foreach(heading IN LISTS headings)
    string(REGEX REPLACE "[\n:]" "" title "${heading}")
    string(TOUPPER "${title}" title)
    if(title MATCHES "^(EXAMPLE|EXIT)")
      set(filling .nf)
    else()
      set(filling .fi)
    endif()
    string(REPLACE "${heading}" "\n.SH ${title}\n${filling}\n" text "${text}")
  endforeach()

  # An entry's text follows it after a gap, or on a line of its own.
  string(REGEX REPLACE "\n        +" "  " text "${text}")
  string(REGEX REPLACE "\n  ([^ \n]+( [^ \n]+)*)  +" "\n.TP\n\\\\fB\\1\\\\fR\n" text "${text}")
  string(REGEX REPLACE "\n\n+" "\n.PP\n" text "${text}")
  string(REPLACE "\n.PP\n.SH" "\n.SH" text "${text}")

  list(TRANSFORM see_also APPEND "(1)")
  list(JOIN see_also ", " see_also)
  string(TOUPPER ${name} title)
  file(WRITE ${DIRECTORY}/${name}.1
       ".TH ${title} 1 \"\" \"${version}\" \"Sidelane\"\n.nh\n.ad l\n${text}.SH SEE ALSO\n.fi\n${see_also}\n")
endfunction()

cmake_path(GET PROGRAM FILENAME program)
output_of(version --version)
output_of(help --help)
string(REGEX MATCH "\n(Subcommands|SUBCOMMANDS):(\n [^\n]+)+" listed "${help}")
string(REGEX MATCHALL "\n  [a-z]+" subcommands "${listed}")
list(TRANSFORM subcommands STRIP)

set(related sidelane sidelaned)
list(REMOVE_ITEM related ${program})
foreach(subcommand IN LISTS subcommands)
  output_of(own_help ${subcommand} --help)
  write_page(${program}-${subcommand} "${own_help}" ${program})
  list(APPEND related ${program}-${subcommand})
endforeach()
write_page(${program} "${help}" "${related}")
