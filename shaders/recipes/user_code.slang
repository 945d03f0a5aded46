// The modules that hold the user's own parts, which the shape macros of a recipe may name.

#if defined(USER_IMPORTS)
__exported import tsnn.custom.architecture;
__exported import tsnn.custom.parts;
USER_IMPORTS
#endif
