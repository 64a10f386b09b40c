package play

import (
	"reflect"
	"testing"
)

// eachNumber visits the numbers of a struct, at any depth.
func eachNumber(path string, v reflect.Value, visit func(string, reflect.Value)) {
	switch {
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			eachNumber(path+"."+v.Type().Field(i).Name, v.Field(i), visit)
		}
	case v.CanInt() || v.CanUint() || v.CanFloat():
		visit(path, v)
	}
}

func TestASumLeavesNoFigureOut(t *testing.T) {
	var run Report
	eachNumber("", reflect.ValueOf(&run).Elem(), func(_ string, v reflect.Value) { v.Set(reflect.ValueOf(3).Convert(v.Type())) })
	eachNumber("", reflect.ValueOf(Sum(run, run)), func(path string, v reflect.Value) {
		if v.CanFloat() && v.Float() != 3 || v.CanInt() && v.Int() != 6 && path != ".Figures.Rollbacks.MaxDepth" || v.CanUint() && v.Uint() != 6 {
			t.Errorf("%s is %v", path, v)
		}
	})
}
