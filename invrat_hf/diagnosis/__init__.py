"""Why a model does worse on new rows than on old ones."""
