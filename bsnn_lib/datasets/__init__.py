"""Images and their labels: MNIST, facial shapes, Omniglot and users' own files."""
