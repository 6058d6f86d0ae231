"""`mini-ork lsp`: the compiler behind the Language Server Protocol. Only `server` knows the protocol."""
