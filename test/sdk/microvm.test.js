// What test/microvm runs, on a server whose sandboxes are emulated.
import './commands.js'
import './files.js'
