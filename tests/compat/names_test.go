package compat

import (
	"go/ast"
	"go/constant"
	"go/types"
	"os/exec"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

// documents are the JSON that users send and get. The name is promised, and the type may move.
var documents = []struct{ name, pkg, typ string }{
	{"match.create", "internal/api", "Create"},
	{"match.get", "internal/api", "Ref"},
	{"match.list", "internal/api", "List"},
	{"match.join", "internal/api", "Join"},
	{"match.watch", "internal/api", "Watch"},
	{"match.command", "internal/api", "Command"},
	{"match.start", "internal/api", "Ref"},
	{"match.rematch", "internal/api", "Ref"},
	{"match.kick", "internal/api", "Kick"},
	{"match.replay", "internal/api", "Replay"},
	{"reply:match.replay", "internal/api", "Chunk"},
	{"node.drain", "internal/api", "Drain"},
	{"reply:match", "internal/api", "Match"},
	{"reply:match.list", "internal/api", "Page"},
	{"reply:seat", "internal/api", "Seat"},
	{"reply:match.command", "internal/api", "Executed"},
	{"reply:cluster.status", "internal/api", "Cluster"},
	{"reply:cluster.rebalance", "internal/api", "Rebalanced"},
	{"reply:error", "internal/api", "Failure"},
	{"event", "internal/api", "Event"},
	{"command:backup", "internal/storage/backup", "Summary"},
	{"command:bots", "internal/sim/play", "Report"},
	{"command:demo", "internal/tools/demo", "Report"},
	{"command:lab", "lab", "Result"},
	{"command:replay", "replay", "Result"},
	{"command:status", "internal/tools/cli", "status"},
	{"command:version", "internal/tools/cli", "versionReport"},
	{"command:watch", "internal/tools/cli", "frameLine"},
}

// TestNames holds what users spell in scripts, settings and backends.
func TestNames(t *testing.T) {
	t.Parallel()
	lines := slices.Concat(commandLines(t), subjects(), routes())
	for _, key := range all(`(?m)^(\w+) =`, output(t, "serve", "--check")) {
		lines = append(lines, "setting "+key)
	}
	for _, d := range documents {
		object := source().packages[module+"/"+d.pkg].Scope().Lookup(d.typ)
		if object == nil {
			t.Fatalf("%s has no type %s: say in `documents` what has taken its place", d.pkg, d.typ)
		}
		lines = append(lines, keys("json "+d.name+" ", object.Type())...)
	}
	keeps(t, "names.txt", lines)
}

func output(t *testing.T, args ...string) string {
	cmd := exec.Command(clitest.Binary, args...)
	cmd.Env, cmd.Stderr = []string{}, t.Output()
	out, err := cmd.Output()
	check(t, err)
	return string(out)
}

func all(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// commandLines reads a command's help, and that of the commands below it.
func commandLines(t *testing.T, command ...string) []string {
	help := output(t, append(command, "--help")...)
	name := strings.TrimSpace("command tickmesh " + strings.Join(command, " "))
	lines := []string{name}
	for _, word := range slices.Concat(all(`(?m)^ {2,6}(?:-\w, )?(--[\w-]+=?)`, help), all(`(\$TICKMESH_\w+)`, help)) {
		lines = append(lines, name+" "+word)
	}
	_, below, _ := strings.Cut(help, "\nCommands:\n")
	for _, next := range all(`(?m)^  (\w+(?: \w+)*)`, below) {
		lines = append(lines, commandLines(t, strings.Fields(next)...)...)
	}
	return lines
}

// subjects also has the streams, and the words of errors and endings.
func subjects() []string {
	lines := []string{"subject " + api.StateSubject("MATCH", "ZONE"), "subject " + api.EventSubject("MATCH", "KIND"), "stream " + schema.EventStream}
	for _, pkg := range []string{"internal/api", "internal/protocol"} {
		scope := source().packages[module+"/"+pkg].Scope()
		for _, name := range scope.Names() {
			if c, ok := scope.Lookup(name).(*types.Const); ok && c.Exported() && c.Val().Kind() == constant.String && name != "IDRule" {
				kind, text := "word ", constant.StringVal(c.Val())
				if strings.HasPrefix(text, "tickmesh.") {
					kind = "subject "
				}
				lines = append(lines, kind+text)
			}
		}
	}
	return lines
}

// routes leaves out the inspector's own requests, which only its page makes.
func routes() (lines []string) {
	for _, file := range source().syntax[module+"/internal/node"] {
		for n := range ast.Preorder(file) {
			if literal, ok := n.(*ast.BasicLit); ok && !strings.Contains(literal.Value, "/inspect/api/") {
				for _, route := range all(`^"([A-Z]+ /.*)"$`, literal.Value) {
					lines = append(lines, "route "+route)
				}
			}
		}
	}
	return lines
}

// keys lists the path and the kind of each value in a type's JSON. It stops at a type that contains itself.
func keys(path string, typ types.Type, outer ...types.Type) (lines []string) {
	if slices.Contains(outer, typ) {
		return []string{path + " object"}
	}
	outer = append(outer, typ)
	plain := strings.HasSuffix(types.Unalias(typ).String(), "/play.Percentiles") // its method only leaves out what was not measured
	for _, name := range []string{"MarshalJSON", "MarshalText"} {
		if method, _, _ := types.LookupFieldOrMethod(typ, true, nil, name); method != nil && !plain {
			return []string{path + " value"}
		}
	}
	switch under := typ.Underlying().(type) {
	case *types.Pointer:
		return keys(path, under.Elem(), outer...)
	case *types.Map:
		return keys(path+".*", under.Elem(), outer...)
	case *types.Array:
		return keys(path+"[]", under.Elem(), outer...)
	case *types.Slice:
		if types.Identical(under.Elem(), types.Typ[types.Byte]) {
			return []string{path + " base64"}
		}
		return keys(path+"[]", under.Elem(), outer...)
	case *types.Struct:
		for i := range under.NumFields() {
			field := under.Field(i)
			switch name, _, _ := strings.Cut(reflect.StructTag(under.Tag(i)).Get("json"), ","); {
			case name == "" && field.Embedded():
				lines = append(lines, keys(path, field.Type(), outer...)...)
			case name == "" && field.Exported():
				lines = append(lines, keys(path+"."+field.Name(), field.Type(), outer...)...)
			case name != "-" && field.Exported():
				lines = append(lines, keys(path+"."+name, field.Type(), outer...)...)
			}
		}
		return lines
	case *types.Basic:
		if under.Info()&types.IsNumeric != 0 {
			return []string{path + " number"}
		}
		return []string{path + " " + under.Name()}
	}
	return []string{path + " value"}
}
