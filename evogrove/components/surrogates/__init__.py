"""Small trees that imitate a black box, and the search for them."""
