"""Each kind of model, behind one interface. Apart from `interface`, this runs only in a worker."""
