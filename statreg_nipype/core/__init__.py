"""Images, transforms, sampling and the machinery that kernels run on."""
