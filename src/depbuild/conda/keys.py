"""depbuild's own keys in a package's index.json, and so in its record in a channel."""

RECIPE_KEY = "depbuild_recipe"  # if the package is not named after its recipe
LIBRARIES_KEY = "depbuild_libraries"  # the names of its shared libraries
NEEDED_KEY = "depbuild_needed"  # the names of those that it needs from others
PACKAGES_KEY = "depbuild_packages"  # if its build has several: their names, the recipe's own first
QUICK_MARK = "unoptimised"  # in the build of a package, or the version of a wheel, from --quick
