# Under pip, all that is installed goes into the Python package's folder.
if(SKBUILD)
    # A wheel cannot hold links, and should hold the kernels once.
    set_property(TARGET library PROPERTY VERSION)
    set_property(TARGET library PROPERTY SOVERSION)
    set_property(TARGET lockstep PROPERTY LINK_LIBRARIES library)
    set_property(TARGET spirals PROPERTY EXCLUDE_FROM_ALL ON)
endif()
