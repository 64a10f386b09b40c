#nullable enable
using System;
using System.Collections.Generic;

namespace Tickmesh
{
    /// <summary>Keeps one of an engine's objects for each entity of the view.</summary>
    public sealed class Spawner<T>
    {
        private readonly Func<Drawn, T> spawn;
        private readonly Action<T, Drawn> place;
        private readonly Action<T> remove;
        private List<(uint Id, ushort Kind, T Item)> items = new(), next = new();

        public Spawner(Func<Drawn, T> spawn, Action<T, Drawn> place, Action<T> remove) =>
            (this.spawn, this.place, this.remove) = (spawn, place, remove);

        /// <summary>An entity whose kind changes gets a new object. An empty view removes all.</summary>
        public void Show(ReadOnlySpan<Drawn> view)
        {
            int old = 0;
            next.Clear();
            try
            {
                for (int i = 0; i < view.Length; i++)
                {
                    var drawn = Native.First(view.Slice(i));
                    var (id, kind) = (drawn.State.Id, drawn.State.Kind);
                    while (old < items.Count && (items[old].Id < id || items[old].Id == id && items[old].Kind != kind))
                        remove(items[old++].Item);
                    var item = old < items.Count && items[old].Id == id ? items[old++].Item : spawn(drawn);
                    next.Add((id, kind, item));
                    place(item, drawn);
                }
                while (old < items.Count) remove(items[old++].Item);
            }
            finally // an engine calls again after an exception, and no object may then be spawned or removed twice
            {
                while (old < items.Count) next.Add(items[old++]);
                (items, next) = (next, items);
            }
        }
    }
}
