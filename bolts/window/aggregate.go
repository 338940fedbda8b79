package window

import (
	"fmt"
	"slices"

	"github.com/downspout-go/downspout/bolts/internal/expression"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/tuple"
)

// An Aggregate is one result of a window. Nulls do not count.
type Aggregate struct {
	Name     string  `option:"name,required" doc:"The name of the field that holds the result."`
	Function string  `option:"function,required" choices:"count,sum,min,max,avg,first,last,distinct,approx_distinct,quantile,top" doc:"What to work out, such as count, sum or quantile."`
	Field    string  `option:"field" doc:"The field to aggregate. Without one, count counts tuples."`
	Where    string  `option:"where" doc:"A condition, such as status >= 500. Only the tuples that meet it are aggregated."`
	Level    float64 `option:"level" doc:"For quantile: above 0 and up to 1, such as 0.95."`
	K        int     `option:"k" doc:"For top: how many values to list, 10 by default. For first and last: list this many, in order of time."`
	Weight   string  `option:"weight" doc:"For top: rank the values by the sum of this field, and not by how often they occur."`
	Counts   string  `option:"counts" doc:"For top: the name of a further field, which lists each value's count, or its sum of weight."`
}

func (a Aggregate) isOrdered() bool { return a.Function == "first" || a.Function == "last" }

// reads returns the fields of the input that the aggregate uses.
func (a Aggregate) reads() []string {
	names := []string{a.Field, a.Weight}
	if a.Where != "" {
		names = append(names, expression.Reads(a.Where)...)
	}
	if a.isOrdered() {
		names = append(names, tuple.OffsetField)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

// declare checks the aggregate against the input, and adds the fields of its result.
func (a Aggregate) declare(input *tuple.Schema, add func(tuple.Field) error) error {
	if err := a.checkOptions(); err != nil {
		return err
	}
	if a.Where != "" {
		if _, err := expression.CompileCondition(a.Where, expression.FieldsOf(input)); err != nil {
			return option.Under("where", err)
		}
	}
	result, err := a.resultType(input)
	if err != nil {
		return option.Under("field", err)
	}
	if err := add(tuple.Field{Name: a.Name, Type: result}); err != nil {
		return option.Under("name", err)
	}
	amount := tuple.Int
	if a.Weight != "" {
		if amount, err = (Aggregate{Function: "sum", Field: a.Weight}).resultType(input); err != nil {
			return option.Under("weight", err)
		}
	}
	if a.Counts == "" {
		return nil
	}
	return option.Under("counts", add(tuple.Field{Name: a.Counts, Type: tuple.ListOf(amount)}))
}

func (a Aggregate) checkOptions() error {
	switch {
	case a.Function == "quantile" && !(a.Level > 0 && a.Level <= 1):
		return option.Errorf("level", "must be above 0 and at most 1, such as 0.95 for the 95th percentile")
	case a.Function != "quantile" && a.Level != 0:
		return option.Errorf("level", "is for the function quantile; remove it")
	case a.Function != "top" && !a.isOrdered() && a.K != 0:
		return option.Errorf("k", "is for the functions top, first and last; remove it")
	case a.Function != "top" && a.Weight != "":
		return option.Errorf("weight", "is for the function top; remove it")
	case a.Function != "top" && a.Counts != "":
		return option.Errorf("counts", "is for the function top; remove it")
	case a.Function != "count" && a.Field == "":
		return option.Errorf("field", "is required: name the field to take the %s of", a.Function)
	}
	return nil
}

func (a Aggregate) resultType(input *tuple.Schema) (tuple.Type, error) {
	if a.Field == "" {
		return tuple.Int, nil
	}
	i, err := input.Lookup(a.Field)
	if err != nil {
		return 0, err
	}
	t := input.Fields()[i].Type
	switch {
	case a.Function == "count", a.Function == "distinct", a.Function == "approx_distinct":
		return tuple.Int, nil
	case a.isOrdered() && a.K == 0:
		return t, nil
	case a.isOrdered(), a.Function == "top":
		if t.IsList() {
			return tuple.ListOf(tuple.String), nil
		}
		return tuple.ListOf(t), nil
	}
	isBound := a.Function == "min" || a.Function == "max"
	switch t = numberType(t); {
	case t == tuple.IP, t == tuple.Time && !isBound:
		return 0, fmt.Errorf("%q is of type %s, which has no %s; name a field that holds numbers", a.Field, t, a.Function)
	case a.Function == "sum" && t == tuple.Bool:
		return tuple.Int, nil
	case a.Function == "sum", isBound:
		return t, nil
	}
	return tuple.Float, nil
}

// numberType returns the type that values are aggregated as: text is read as a number, and a list is folded.
func numberType(t tuple.Type) tuple.Type {
	t = t.Item()
	if t == tuple.String || t == tuple.JSON {
		return tuple.Float
	}
	return t
}
