"""One module per `invrat` command. Each has `main(arguments)`."""
