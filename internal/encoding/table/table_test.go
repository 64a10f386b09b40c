package table

import (
	"fmt"
	"io"
	"strings"
	"testing"
)

func read(in io.Reader) (string, error) {
	var timeline Timeline
	var values []float64
	err := Read("f.csv", in, []string{"t_ms", "v"}, func(r Row) error {
		v, err := r.Float("v", -5000, 5000)
		if err != nil {
			return err
		}
		values = append(values, v)
		return timeline.Add(r)
	})
	if err != nil {
		return "", err
	}
	return fmt.Sprint(timeline.Times, timeline.Length(), values), nil
}

func TestAsPeopleSaveIt(t *testing.T) {
	const plain = "t_ms,v\n0,1.5\n20,-2\n"
	wide := strings.Join(strings.Split(plain, ""), "\x00")
	for name, text := range map[string]string{
		"plain":         plain,
		"BOM":           "\ufeff" + plain,
		"UTF-16LE":      "\xff\xfe" + wide + "\x00",
		"UTF-16BE":      "\xfe\xff\x00" + wide,
		"CRLF":          "t_ms,v\r\n0,1.5\r\n20,-2",
		"CR":            "t_ms,v\r0,1.5\r20,-2\r",
		"empty rows":    "\n,\nt_ms,v\n\n0,1.5\n , \n20,-2\n,\n",
		"header":        "note, V ,T_MS,\n\"a,b\", 1.5,0,\n\xe9,\"-2\",20.0,\n",
		"semicolons":    "sep=;\nMy \"link\nt_ms;v\n0;1,500\n20;\u22122,0\n",
		"tabs":          "x\tt_ms\tv\n\t0\t1,5\n\t20\t-2\n",
		"points":        "t_ms;v\n0.0;1.500\n20;-2\n",
		"words":         "T (ms),v\n0,1.5\n20,-2\n",
		"units":         "t_ms,v\n0 ms,1.5\n20ms,-2\n",
		"1,000.0":       "t_ms,v\n\"1,000.000\",1.500\n\"1,020.0\",-2\n",
		"1.000,0":       "t_ms\tv\n999.990,000\t1,500\n1.000.010\t-2\n",
		"1 000":         "t_ms;v\n1\u00a0000;1,5\n1'020,0;-2\n",
		"a later start": "t_ms,v\n1800000000000,1.500\n1800000000020,-2\n",
	} {
		if got, err := read(strings.NewReader(text)); got != "[0s 20ms] 40ms [1.5 -2]" {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
}

func TestErrors(t *testing.T) {
	for text, want := range map[string]string{
		"":                          "f.csv:1: no header",
		"\nt_ms,w\n0,1":             "f.csv:2: the header has no column v",
		"t_ms,v,V\n":                "f.csv:1: the header has the column v twice",
		"t_ms,v\n,\n":               "f.csv:1: no rows",
		"t_ms,v\r\n\r\n0,x":         `f.csv:3: v is "x"`,
		"t_ms,v\n0,NaN":             `f.csv:2: v is "NaN"`,
		"t_ms,v\n0,5001":            "from -5000 to 5000",
		"t_ms,v\n0":                 "f.csv:2: 1 cells",
		"t_ms,v\n0,1,5":             "f.csv:2: cell 3",
		"t_ms,v,\n0,1,5":            "f.csv:2: cell 3",
		"t_ms,v\n0,\"1\n1,2\n":      "f.csv:2: extraneous or missing",
		"t_ms\tv\n0\t1.234\n1\t1,5": "thousands or a fraction",
		"t_ms;v\n0;1.234":           "thousands or a fraction",
		"t_ms,v\n0,\"1,234\"":       "thousands or a fraction",
		"t_ms;v\n1,000,000;1,234":   "thousands or a fraction",
		"t_ms,v\n\"1,234 ms\",1":    "thousands or a fraction",
		"t_ms;v\n1,000,5;1":         `t_ms is "1,000,5"`,
		"t_ms,v\n1 s,1":             `t_ms is "1 s"`,
		"t_ms,v\n0,1 ms":            `v is "1 ms"`,
		"t_ms,v\n0.5,1\n0.4,1":      "t_ms is 0.4 after 0.5",
		"t_ms,v\n5,1\n5,1":          "f.csv:3: t_ms is 5 after 5",
		"t_ms,v\n0,1\n1e15,1":       "7 days",
	} {
		if _, err := read(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, strings.Repeat("0", len(p))), nil }

func TestSizeLimit(t *testing.T) {
	if _, err := read(io.MultiReader(strings.NewReader("\ufeff"), endless{})); err == nil || !strings.Contains(err.Error(), "64 MiB") {
		t.Errorf("got %v", err)
	}
}

func FuzzRead(f *testing.F) {
	f.Add("t_ms,v\n0,1.5\n20,-2\n")
	f.Add("title\r\nV;t_ms;\r\n\"1,5\";0;\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := read(strings.NewReader(text)); err != nil && !strings.HasPrefix(err.Error(), "f.csv:") {
			t.Fatalf("the error does not say where: %v", err)
		}
	})
}
