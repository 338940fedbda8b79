package admin

import (
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/health"
)

const namespace = "downspout"

// metrics are the engine's meters and samples, as Prometheus wants them.
type metrics struct {
	current    func() *Pipeline
	registry   *prometheus.Registry
	histograms map[string]*prometheus.HistogramVec
	reload     atomic.Pointer[reload] // the last one; nil before the first
}

func newMetrics(current func() *Pipeline) *metrics {
	seconds := []float64{.005, .01, .025, .05, .1, .25, .5, 1, 1.25, 2.5, 5, 10, 30, 60, 300, 900}
	m := &metrics{current: current, registry: prometheus.NewRegistry(), histograms: map[string]*prometheus.HistogramVec{}}
	for _, opts := range []prometheus.HistogramOpts{
		{Name: engine.SampleBatchRows, Help: "Rows in each delivered batch.", Buckets: prometheus.ExponentialBuckets(1, 10, 7)},
		{Name: engine.SampleDeliverySeconds, Help: "The time that each successful write took.", Buckets: seconds},
		{Name: engine.SampleDelaySeconds, Help: "From the source getting a batch's oldest row to its delivery.", Buckets: seconds},
		{Name: engine.SampleCheckpointSeconds, Help: "The time that saving each checkpoint took.", Buckets: seconds},
	} {
		opts.Namespace = namespace
		m.histograms[opts.Name] = prometheus.NewHistogramVec(opts, []string{"component"})
		m.registry.MustRegister(m.histograms[opts.Name])
	}
	m.registry.MustRegister(m, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

func (m *metrics) metricsHandler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

// Observe is the engine's Options.Observe.
func (m *metrics) Observe(component, sample string, value float64) {
	m.histograms[sample].WithLabelValues(component).Observe(value)
}

// A reload is what became of a changed config.
type reload struct {
	at      time.Time
	refusal error
}

// Reloaded notes that a new config was taken, or why it was refused.
func (m *metrics) Reloaded(refusal error) { m.reload.Store(&reload{time.Now(), refusal}) }

func (m *metrics) refused() bool {
	last := m.reload.Load()
	return last != nil && last.refusal != nil
}

// Describe says nothing, since components name their own meters.
func (*metrics) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (m *metrics) Collect(out chan<- prometheus.Metric) {
	p, isCurrent := m.current(), 1.0
	if m.refused() {
		isCurrent = 0
	}
	out <- prometheus.MustNewConstMetric(configDesc, prometheus.GaugeValue, isCurrent)
	out <- prometheus.MustNewConstMetric(allWorkersDesc, prometheus.GaugeValue, float64(max(p.Workers, 1)))
	out <- prometheus.MustNewConstMetric(workersDesc, prometheus.GaugeValue, float64(len(p.Engines)))
	collectConditions(out, p.conditions())
	for index, e := range p.Engines {
		worker := prometheus.Labels{}
		if p.Workers > 0 {
			worker["worker"] = strconv.Itoa(index)
		}
		collectMeters(out, worker, e.Meters())
	}
}

// collectConditions gives each component a series for each status, of which one is 1. The cause is free text, so it
// is no label: /api/status and the log have it.
func collectConditions(out chan<- prometheus.Metric, conditions map[string]engine.Condition) {
	for component, condition := range conditions {
		for _, status := range health.Statuses {
			applies := 0.0
			if status == condition.Status {
				applies = 1
			}
			out <- prometheus.MustNewConstMetric(conditionDesc, prometheus.GaugeValue, applies, component, status.String())
		}
		if condition.Status != health.Working {
			since := float64(condition.Since.Unix())
			out <- prometheus.MustNewConstMetric(troubleDesc, prometheus.GaugeValue, since, component, condition.Activity)
		}
	}
}

var (
	conditionDesc  = prometheus.NewDesc(namespace+"_condition", "Whether the component has this status.", []string{"component", "status"}, nil)
	troubleDesc    = prometheus.NewDesc(namespace+"_trouble_since_unix_seconds", "When the component stopped working.", []string{"component", "activity"}, nil)
	configDesc     = prometheus.NewDesc(namespace+"_config_is_current", "Whether the last reload was taken.", nil, nil)
	allWorkersDesc = prometheus.NewDesc(namespace+"_workers", "The workers of all processes.", nil, nil)
	workersDesc    = prometheus.NewDesc(namespace+"_workers_owned", "The workers that this process runs.", nil, nil)
)

func collectMeters(out chan<- prometheus.Metric, worker prometheus.Labels, byComponent map[string]map[string]int64) {
	for component, meters := range byComponent {
		for meter, count := range meters {
			name, value := MetricName(meter), float64(count)/perSecond(meter)
			labels, kind := maps.Clone(worker), prometheus.GaugeValue
			if component != "" {
				labels["component"] = component
			}
			if strings.HasSuffix(name, "_total") {
				kind = prometheus.CounterValue
			}
			if reason, sealed := strings.CutPrefix(meter, sealedBy); sealed {
				labels["reason"] = strings.TrimSuffix(reason, "_total")
			}
			desc := prometheus.NewDesc(namespace+"_"+name, strings.ReplaceAll(strings.TrimSuffix(name, "_total"), "_", " "), nil, labels)
			if metric, err := prometheus.NewConstMetric(desc, kind, value); err == nil {
				out <- metric
			}
		}
	}
}

const sealedBy = "batches_sealed_by_"

var inSeconds = strings.NewReplacer("_nanoseconds", "_seconds", "_milliseconds", "_seconds")

// MetricName returns a meter's name in Prometheus, without the prefix. Meters count time in whole units,
// and Prometheus in seconds.
func MetricName(meter string) string {
	if strings.HasPrefix(meter, sealedBy) {
		return "batches_sealed_total"
	}
	return inSeconds.Replace(meter)
}

func perSecond(meter string) float64 {
	switch {
	case strings.Contains(meter, "_nanoseconds"):
		return 1e9
	case strings.Contains(meter, "_milliseconds"):
		return 1e3
	default:
		return 1
	}
}
