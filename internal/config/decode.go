package config

import (
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

// decodeFile fits a tree into a File, and reports what does not fit.
func (r *report) decodeFile(root node) (file File) {
	r.decode(root, reflect.ValueOf(&file).Elem())
	return file
}

func (r *report) decode(n node, dst reflect.Value) {
	if !n.isSet() {
		return
	}
	switch dst := dst.Addr().Interface().(type) {
	case *string:
		*dst = r.written(n)
		return
	case interface{ decode(*report, node) }:
		dst.decode(r, n)
		return
	}
	if n = n.asObject(); n.broken != nil {
		r.add(*n.broken)
		return
	}
	if dst.Kind() == reflect.Map {
		dst.Set(reflect.MakeMap(dst.Type()))
		for _, key := range n.keys() {
			entry := reflect.New(dst.Type().Elem()).Elem()
			r.decode(n.get(key), entry)
			dst.SetMapIndex(reflect.ValueOf(key), entry)
		}
		return
	}
	var known []string
	for field := range dst.Type().Fields() {
		known = append(known, keyOf(field))
	}
	for _, key := range n.keys() {
		if i := slices.Index(known, key); i >= 0 {
			r.decode(n.get(key), dst.Field(i))
		} else {
			r.wrong(n.get(key), "is not a setting; %s", suggest(key, known))
		}
	}
}

func keyOf(field reflect.StructField) string {
	return strings.TrimSuffix(field.Tag.Get("json"), ",omitzero")
}

// written returns a single value as text, with its ${VAR} still in it.
func (r *report) written(n node) string {
	text, err := scalarText(n.value)
	if err != nil {
		r.wrong(n, "%v", err)
	}
	return text
}

func (v *Value[T]) decode(r *report, n node) {
	typed := n.value
	switch value := n.value.(type) {
	case float64:
		if number, err := strconv.Atoi(r.written(n)); err == nil {
			typed = number
		}
	case []node:
		if _, wantsList := any(v).(*Value[[]string]); wantsList {
			list := make([]string, len(value))
			for i, item := range n.items() {
				list[i] = r.written(item)
			}
			typed = list
		}
	}
	if value, ok := typed.(T); ok {
		v.Typed = &value
	} else {
		v.Text = r.written(n)
	}
}

// suggest names the known key that is nearest to a wrong one, or else all of them.
func suggest(key string, known []string) string {
	distance := func(other string) int {
		return levenshtein.ComputeDistance(strings.ToLower(key[:min(len(key), 64)]), strings.ToLower(other))
	}
	nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	if distance(nearest) <= 2 {
		return "did you mean " + nearest + "?"
	}
	return "the keys here are " + strings.Join(known, ", ")
}
