// Package metrics exports what sideclaw does to Prometheus. Every label has a
// fixed or configured set of values; none comes from a peer.
package metrics

import (
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sideclaw/sideclaw/internal/bridge"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/version"
)

// Metrics counts events as they happen.
type Metrics struct {
	tasks, deliveries, calls       *prometheus.CounterVec
	taskTime, firstText, callTimes *prometheus.HistogramVec
}

// New returns metrics that are all at zero.
func New() *Metrics {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Namespace: "sideclaw", Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, labels ...string) *prometheus.HistogramVec {
		buckets := []float64{.001, .005, .025, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 180, 600}
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{Namespace: "sideclaw", Name: name, Help: help, Buckets: buckets}, labels)
	}
	return &Metrics{
		tasks:      counter("tasks_total", "Tasks that got an outcome.", "kind", "outcome", "reason"),
		deliveries: counter("deliveries_total", "Outcomes whose delivery has ended.", "kind", "delivery"),
		calls:      counter("api_calls_total", "API calls over REST, gRPC and MCP.", "method", "code"),
		taskTime:   histogram("task_duration_seconds", "Time from accepting a task to its outcome.", "kind"),
		firstText:  histogram("first_text_seconds", "Time from accepting a task to the first text of its answer.", "kind"),
		callTimes:  histogram("api_call_duration_seconds", "Time that API calls take.", "method"),
	}
}

// Finished implements bridge.Observer.
func (m *Metrics) Finished(t task.Task) {
	m.tasks.WithLabelValues(string(t.Kind), string(t.State), string(t.Reason)).Inc()
	m.taskTime.WithLabelValues(string(t.Kind)).Observe(t.Ended.Sub(t.Created).Seconds())
}

// Delivered implements bridge.Observer.
func (m *Metrics) Delivered(t task.Task) {
	if t.Delivery != task.NothingToSend {
		m.deliveries.WithLabelValues(string(t.Kind), string(t.Delivery)).Inc()
	}
}

// FirstText implements bridge.Observer.
func (m *Metrics) FirstText(t task.Task, sinceAccepted time.Duration) {
	m.firstText.WithLabelValues(string(t.Kind)).Observe(sinceAccepted.Seconds())
}

// Called counts one API call.
func (m *Metrics) Called(method, code string, took time.Duration) {
	m.calls.WithLabelValues(method, code).Inc()
	m.callTimes.WithLabelValues(method).Observe(took.Seconds())
}

// Snapshot is the state that is read at each scrape.
type Snapshot struct {
	Links    []task.LinkState
	Work     bridge.Stats
	Problems []fault.Problem
}

// Handler serves the metrics. Nothing is set up before the first scrape.
func (m *Metrics) Handler(snapshot func() Snapshot) http.Handler {
	handler := sync.OnceValue(func() http.Handler {
		registry := prometheus.NewRegistry()
		registry.MustRegister(m.tasks, m.deliveries, m.calls, m.taskTime, m.firstText, m.callTimes, gauges(snapshot),
			collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		return promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true})
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler().ServeHTTP(w, r) })
}

// gauges is an unchecked collector, since the problems that it lists come and go.
type gauges func() Snapshot

func (gauges) Describe(chan<- *prometheus.Desc) {}

func (g gauges) Collect(out chan<- prometheus.Metric) {
	emit := func(kind prometheus.ValueType, name, help string, value int, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("sideclaw_"+name, help, nil, labels), kind, float64(value))
	}
	const gauge = prometheus.GaugeValue
	s := g()
	emit(gauge, "build_info", "Always 1; the label is the version.", 1, prometheus.Labels{"version": version.String()})
	emit(gauge, "tasks_queued", "Turns that wait for a slot.", s.Work.Queued, nil)
	emit(gauge, "tasks_running", "Turns that hold a slot.", s.Work.Running, nil)
	emit(gauge, "answers_undelivered", "Outcomes that have not reached their network.", s.Work.Undelivered, nil)
	emit(gauge, "delegations_waiting", "Delegations that wait for a result.", s.Work.Delegating, nil)
	for _, state := range s.Links {
		up := 0
		if state.Up {
			up = 1
		}
		emit(gauge, "link_up", "Whether a link is up.", up, prometheus.Labels{"link": state.Name})
		emit(prometheus.CounterValue, "link_dials_total", "Attempts to connect a link.", state.Dials, prometheus.Labels{"link": state.Name})
	}
	problems := map[string]int{}
	for _, problem := range s.Problems {
		problems[problem.Code]++
	}
	for code, count := range problems {
		emit(gauge, "problems", "Problems that status shows.", count, prometheus.Labels{"code": code})
	}
}
