// Package proto holds the two services that E2B's clients call in a sandbox. The code
// beneath it is generated, with protoc.
package proto

//go:generate sh -c "protoc --plugin=protoc-gen-go=$(go tool -n protoc-gen-go) --plugin=protoc-gen-connect-go=$(go tool -n protoc-gen-connect-go) --go_out=paths=source_relative:. --connect-go_out=paths=source_relative,package_suffix,simple:. process/process.proto filesystem/filesystem.proto"
