// One process for all, since each would spend longer loading the SDK than testing it.
import './sandboxes.js'
import './commands.js'
import './files.js'
import './network.js'
import './volumes.js'
