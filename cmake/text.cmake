# Unicode's rules, and SentencePiece as a module: nothing else needs C++, and byte tokens work without it.
find_library(UNISTRING_LIBRARY unistring HINTS ${LIBRARIES_LIBRARY_DIRS} REQUIRED)
target_link_libraries(internals INTERFACE ${UNISTRING_LIBRARY})

set(pieces_summary "none (install libsentencepiece-dev and g++, and run make again to fine-tune a published T5)")
pkg_check_modules(SENTENCEPIECE QUIET IMPORTED_TARGET sentencepiece)
if(SENTENCEPIECE_FOUND)
    include(CheckLanguage)
    check_language(CXX)
endif()
if(SENTENCEPIECE_FOUND AND CMAKE_CXX_COMPILER)
    enable_language(CXX)
    add_module(lockstep-pieces t5_pieces src/recipes/t5/tokens/pieces_module.cpp)
    set_target_properties(lockstep-pieces PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF CXX_VISIBILITY_PRESET hidden)
    target_link_libraries(lockstep-pieces PRIVATE PkgConfig::SENTENCEPIECE)
    target_link_options(lockstep-pieces PRIVATE LINKER:--as-needed) # pkg-config also names the library that trains
    set(pieces_summary "version ${SENTENCEPIECE_VERSION}")
else()
    unset(CMAKE_CXX_COMPILER CACHE) # so that the next run looks again
endif()
